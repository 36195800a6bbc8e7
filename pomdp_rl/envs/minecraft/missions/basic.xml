<?xml version="1.0" encoding="UTF-8"?>
<!-- Rewards, step limit and view: Romac and Béraud, 2019 (arXiv 1903.04311), section 4.2. -->
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Basic: one room. Touch the gold block.</Summary>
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
          <length>7</length>
          <pathLength>0</pathLength>
          <divisions>
            <southNorth>0</southNorth><eastWest>0</eastWest><aboveBelow>0</aboveBelow>
          </divisions>
          <horizontalObstacles>
            <gap>0</gap><bridge>0</bridge><door>0</door><puzzle>0</puzzle><jump>0</jump>
          </horizontalObstacles>
          <verticalObstacles>
            <stairs>0</stairs><ladder>0</ladder><jump>0</jump>
          </verticalObstacles>
          <hintLikelihood>1</hintLikelihood>
        </specification>
      </ClassroomDecorator>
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
        <Width>60</Width>
        <Height>60</Height>
      </VideoProducer>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>move</command>
          <command>turn</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <RewardForSendingCommand reward="-0.01"/>
      <RewardForMissionEnd rewardForDeath="-1">
        <Reward description="found_goal" reward="1"/>
        <Reward description="out_of_commands" reward="-1"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="found_goal"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="40" description="out_of_commands"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
