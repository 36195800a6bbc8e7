<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>A new maze every episode, of materials drawn at random.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <MazeDecorator>
        <Seed>random</Seed>
        <MaterialSeed>random</MaterialSeed>
        <AllowDiagonalMovement>false</AllowDiagonalMovement>
        <SizeAndPosition width="7" length="9" height="6" yOrigin="20"/>
        <GapProbability variance="0.1">0.35</GapProbability>
        <StartBlock type="iron_block" fixedToEdge="true"/>
        <EndBlock type="diamond_block" fixedToEdge="true"/>
        <PathBlock type="sandstone wool" colour="CYAN BROWN"/>
        <FloorBlock type="clay"/>
        <GapBlock type="planks snow" height="3" heightVariance="1"/>
        <OptimalPathBlock type="lapis_block"/>
        <SubgoalBlock type="glowstone"/>
      </MazeDecorator>
      <ServerQuitFromTimeUp timeLimitMs="11000"/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0" y="21" z="0"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>120</Width>
        <Height>90</Height>
      </VideoProducer>
      <ContinuousMovementCommands/>
      <RewardForMissionEnd>
        <Reward description="out" reward="2"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="diamond_block" description="out"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
