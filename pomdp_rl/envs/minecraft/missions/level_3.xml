<?xml version="1.0" encoding="UTF-8"?>
<!-- Rewards, time limit and view: Jin et al., 2017 (arXiv 1710.11424), section 6.1.3. -->
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Level 3: two rooms and a gap in a wall. Touch the gold block.</Summary>
  </About>

  <ServerSection>
    <ServerInitialConditions>
      <Time>
        <StartTime>6000</StartTime>
        <AllowPassageOfTime>false</AllowPassageOfTime>
      </Time>
      <AllowSpawning>false</AllowSpawning>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,220*1,5*3,2;3;,biome_1"/>
      <ClassroomDecorator palette="dungeon">
        <specification>
          <width>7</width>
          <height>7</height>
          <length>15</length>
          <pathLength>1</pathLength>
          <divisions>
            <southNorth>1</southNorth><eastWest>0</eastWest><aboveBelow>0</aboveBelow>
          </divisions>
          <horizontalObstacles>
            <gap>1</gap><bridge>0</bridge><door>0</door><puzzle>0</puzzle><jump>0</jump>
          </horizontalObstacles>
          <verticalObstacles>
            <stairs>0</stairs><ladder>0</ladder><jump>0</jump>
          </verticalObstacles>
          <hintLikelihood>1</hintLikelihood>
        </specification>
      </ClassroomDecorator>
      <ServerQuitFromTimeUp timeLimitMs="45000" description="out_of_time"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>

  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart>
      <!-- The decorator replaces x, y and z. -->
      <Placement x="0.5" y="56" z="0.5" yaw="0" pitch="0"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>320</Width>
        <Height>240</Height>
      </VideoProducer>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>move</command>
          <command>turn</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <RewardForSendingCommand reward="-0.001"/>
      <RewardForMissionEnd rewardForDeath="-1">
        <Reward description="found_goal" reward="1"/>
        <Reward description="out_of_time" reward="-1"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="found_goal"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
